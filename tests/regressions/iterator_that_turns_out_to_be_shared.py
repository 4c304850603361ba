# mode: eager
# An iterator that something else keeps also keeps its last tuple, and with it the items.
log, kept = [], []

class Item:
    def __del__(self):
        log.append("freed")

def pairs(items, shares):
    made = enumerate(items)
    if shares:
        kept.append(made)
    return made

def first(items, shares):
    for index, item in pairs(items, shares):
        break

for i in range(80):
    items = [Item(), Item()]
    first(items, i >= 60)
    items.clear()
    log.append("end")
    kept.clear()
print(log)
