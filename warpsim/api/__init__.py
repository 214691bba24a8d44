"""What `import warpsim` offers."""
