"""A small interpreter: an assembler and a stack machine, running a program that counts primes."""

SOURCE = """
        push 0
        store count
        push 2
        store n
next:   push 2
        store d
trial:  load d
        dup
        mul
        load n
        gt
        jnz prime
        load n
        load d
        mod
        jz skip
        load d
        call inc
        store d
        jmp trial
prime:  load count
        call inc
        store count
skip:   load n
        call inc
        dup
        store n
        push 30000
        gt
        jz next
        load count
        print
        halt
inc:    push 1
        add
        ret
"""


def assemble(source):
    labels = {}
    rows = []
    for line in source.strip().splitlines():
        if ":" in line:
            label, line = line.split(":")
            labels[label] = len(rows)
        rows.append(line.split())
    program = []
    for op, *rest in rows:
        arg = rest[0] if rest else None
        if op == "push":
            arg = int(arg)
        elif op in ("jmp", "jz", "jnz", "call"):
            arg = labels[arg]
        program.append((op, arg))
    return program


class Machine:
    def __init__(self, program):
        self.program = program
        self.stack = []
        self.calls = []
        self.variables = {}
        self.pc = 0
        self.steps = 0

    def push(self, value):
        self.stack.append(value)

    def pop(self):
        if not self.stack:
            raise RuntimeError(f"stack underflow at {self.pc}")
        return self.stack.pop()

    def run(self):
        while True:
            op, arg = self.program[self.pc]
            self.pc += 1
            self.steps += 1
            if op == "push":
                self.push(arg)
            elif op == "load":
                self.push(self.variables[arg])
            elif op == "store":
                self.variables[arg] = self.pop()
            elif op == "dup":
                self.push(self.stack[-1])
            elif op == "add":
                self.push(self.pop() + self.pop())
            elif op == "mul":
                self.push(self.pop() * self.pop())
            elif op == "mod":
                right, left = self.pop(), self.pop()
                self.push(left % right)
            elif op == "gt":
                right, left = self.pop(), self.pop()
                self.push(1 if left > right else 0)
            elif op == "jmp":
                self.pc = arg
            elif op == "jz":
                if self.pop() == 0:
                    self.pc = arg
            elif op == "jnz":
                if self.pop() != 0:
                    self.pc = arg
            elif op == "call":
                self.calls.append(self.pc)
                self.pc = arg
            elif op == "ret":
                self.pc = self.calls.pop()
            elif op == "print":
                print(self.pop())
            elif op == "halt":
                return
            else:
                raise ValueError(f"unknown instruction {op}")


if __name__ == "__main__":
    machine = Machine(assemble(SOURCE))
    machine.run()
    print(machine.steps, "steps")
