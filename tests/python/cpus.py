"""Processors for tests that assert on plans, which must not depend on the machine that runs them."""

import tilefold as fold


def cpu(cores, local_bytes=512 << 10):
    sizes = {"local_bytes": local_bytes, "block_bytes": 64, "cache_line_bytes": 64, "vector_bytes": 32}
    return fold.Platform(name="cpu", cores=cores, min_core_bytes=256 << 10, is_cpu=True, max_chain=0, **sizes)


CPU = cpu(2)
