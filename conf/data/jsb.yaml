# Jsb16thSeparated.json, downloaded or at --data, with its official splits.
name: jsb
