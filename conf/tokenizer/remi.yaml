name: remi
