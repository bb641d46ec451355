# Jsb16thSeparated.json at --data, with its official splits.
name: jsb
