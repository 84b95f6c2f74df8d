"""What both ends of the gRPC stream agree on."""
