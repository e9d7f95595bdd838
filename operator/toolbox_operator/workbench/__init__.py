"""What an author uses beside the operator: a local preview, and finding and trying served Toolsets."""
