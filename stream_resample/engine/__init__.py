"""The compiled core: class roles, window buffers, neighbour queries and the loop over them."""
