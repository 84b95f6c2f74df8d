"""From closed rounds to parcels, and on until the server has them."""
