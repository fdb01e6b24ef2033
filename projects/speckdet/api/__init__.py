"""What `import speckdet` offers. The commands are built on it."""
