"""A small interpreter that walks a tree: a Lisp with closures, running recursive and list-building programs."""

import operator

SOURCE = """
(begin
  (define fib (lambda (n) (if (< n 2) n (+ (fib (- n 1)) (fib (- n 2))))))
  (define upto (lambda (a b) (if (= a b) nil (cons a (upto (+ a 1) b)))))
  (define map (lambda (f xs) (if (null? xs) nil (cons (f (car xs)) (map f (cdr xs))))))
  (define fold (lambda (f total xs) (if (null? xs) total (fold f (f total (car xs)) (cdr xs)))))
  (define scale (lambda (k) (lambda (x) (* k x))))
  (define repeat (lambda (n f) (fold + 0 (map f (upto 0 n)))))
  (print (fib 25))
  (print (repeat 38 (lambda (i) (repeat 40 (lambda (j) (repeat 60 (scale (+ i j)))))))))
"""


def tokenize(text):
    return text.replace("(", " ( ").replace(")", " ) ").split()


def parse(tokens):
    token = tokens.pop(0)
    if token == "(":
        items = []
        while tokens[0] != ")":
            items.append(parse(tokens))
        tokens.pop(0)
        return items
    try:
        return int(token)
    except ValueError:
        return token


class Environment:
    def __init__(self, names, values, outer=None):
        self.values = dict(zip(names, values))
        self.outer = outer

    def lookup(self, name):
        env = self
        while env is not None:
            if name in env.values:
                return env.values[name]
            env = env.outer
        raise NameError(name)


class Procedure:
    def __init__(self, parameters, body, env):
        self.parameters = parameters
        self.body = body
        self.env = env

    def __call__(self, *args):
        return evaluate(self.body, Environment(self.parameters, args, self.env))


def evaluate(node, env):
    if isinstance(node, str):
        return env.lookup(node)
    if not isinstance(node, list):
        return node
    head = node[0]
    if head == "if":
        _, test, then, otherwise = node
        return evaluate(then if evaluate(test, env) else otherwise, env)
    if head == "lambda":
        return Procedure(node[1], node[2], env)
    if head == "define":
        env.values[node[1]] = evaluate(node[2], env)
        return None
    if head == "begin":
        result = None
        for child in node[1:]:
            result = evaluate(child, env)
        return result
    function = evaluate(head, env)
    args = [evaluate(arg, env) for arg in node[1:]]
    return function(*args)


BUILTINS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "<": operator.lt,
    "=": operator.eq,
    "cons": lambda head, tail: (head, tail),
    "car": lambda pair: pair[0],
    "cdr": lambda pair: pair[1],
    "null?": lambda value: value is None,
    "nil": None,
    "print": print,
}

if __name__ == "__main__":
    evaluate(parse(tokenize(SOURCE)), Environment(BUILTINS.keys(), BUILTINS.values()))
