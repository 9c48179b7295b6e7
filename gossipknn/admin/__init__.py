"""Looking at a running network from outside: its status, its graph, and the gateway."""
