"""Tables and maps, read as people save them."""
