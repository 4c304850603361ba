# mode: eager
def key(item):
    items.append(3)
    items.pop()
    return item
for _ in range(20):
    items = [1, 2]
    try:
        items.sort(key=key)
    except ValueError as error:
        print(error)
