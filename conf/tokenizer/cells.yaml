name: cells
