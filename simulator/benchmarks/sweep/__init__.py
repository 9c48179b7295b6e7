"""Time and peak memory through every interface, on inputs of many sizes and shapes."""
