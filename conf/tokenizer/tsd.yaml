name: tsd
