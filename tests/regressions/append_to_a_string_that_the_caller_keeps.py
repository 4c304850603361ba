# mode: eager
# The caller's own reference is no reference of ours, and its string must not change.
def extend(text, piece):
    text += piece
    return text

def run(texts):
    for i in range(60):
        text = texts[i % 2] * 2
        for k in range(5):
            print(extend(text, "x"), text)
            if k == 3:
                text += text

run(["ab", "cd"])
