# mode: eager
def total(texts):
    result = 0
    for index, text in enumerate(texts):
        result += index * len(text.encode("ascii"))
    return result
for round in range(30):
    try:
        print(total(["a", "bc", "d" if round < 25 else "\xe9"]))
    except UnicodeEncodeError as error:
        print(error)
