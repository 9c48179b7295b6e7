from gossipknn.simulation.measuring import is_over as is_over
