"""The `tilefold` command."""
