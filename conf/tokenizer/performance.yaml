name: performance
