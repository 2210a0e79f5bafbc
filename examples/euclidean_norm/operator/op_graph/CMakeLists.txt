add_graph_plugin_sources()
