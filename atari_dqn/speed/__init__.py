"""What makes training fast. Nothing here changes what is learned."""
