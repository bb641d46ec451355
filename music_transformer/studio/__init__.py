"""A local page for arranging without a terminal.

server  the web server, and whom it answers
api     the JSON routes
store   songs and their history, on disk
tasks   what can be asked of a model, and downloads; both run in a worker
playing live exchanges, which run in a worker too, and recordings
worker  a process that does one job at a time, so that the server never waits
view    a version of a song, as the page draws and plays it
page/   the page: HTML, CSS and JavaScript modules, served as they are
"""
