"""What users' programs call: `Client` for a node and `Admin` for the server."""
