name: chorale
