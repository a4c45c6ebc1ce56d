"""The two published networks, apart from how any family uses them."""
