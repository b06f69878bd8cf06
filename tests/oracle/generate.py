"""Writes, from a seed, a C or C++ program that records its own calls, lines and values.

The program is meant to be hard to probe: its functions get inlined, cloned, split, folded and
discarded, and their bodies threaded and unrolled. Every probed function and line has a side effect,
so that no compiler may drop or merge a run of it. All arithmetic is unsigned, and so defined.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass, field, replace

VALUES = 4  # ORACLE_VALUES
ROUNDS = 6
FUNCTIONS = 24
COST_LIMIT = 60  # records that one call may make, so that a run stays within ORACLE_RECORDS
OPAQUE_SHARE = 0.9
KEPT_SHARE = 0.9
UNITS = ("north", "south")
INTEGERS = ("signed char", "unsigned char", "short", "unsigned short", "int", "int", "unsigned int", "long",
            "unsigned long", "long")
STRUCTS = {
    "struct pair": (("low", "int"), ("high", "short")),
    "struct wide": (("first", "long"), ("tag", "unsigned char"), ("second", "int")),
    "struct bulk": (("words[0]", "long"), ("words[1]", "long"), ("words[2]", "long"), ("last", "unsigned short")),
}
ITEM = "const struct item *"
ITEM_MEMBERS = ("grade", "flag", "kind", "delta", "span.low", "span.high", "cells[2]", "next->grade",
                "next->next->span.low")


@dataclass(frozen=True)
class Value:
    argument: str  # as a probe names it
    expression: str  # as the program does


@dataclass(frozen=True)
class Variable:
    name: str
    type: str
    assignable: bool = False

    def values(self) -> list[Value]:
        if self.type == ITEM:
            return [Value(f"{self.name}->name:string", f"{self.name}->packed_name")] + [
                Value(f"{self.name}->{member}", f"{self.name}->{member}") for member in ITEM_MEMBERS]
        if self.type == "double":  # it only moves the others to other registers
            return []
        names = [f"{self.name}.{member}" for member, _ in STRUCTS.get(self.type, ())] or [self.name]
        return [Value(name, name) for name in names]


@dataclass
class Spec:
    number: int
    kind: str  # entry, line or return
    point: str  # for a line, it is known once the file is laid out
    values: list[Value]
    pure: bool = False  # a line with no side effect, which may leave no instruction


@dataclass
class Function:
    name: str
    unit: str  # one of UNITS, or "shared" for the header
    parameters: list[Variable]
    result: str
    exported: bool = False
    callee: str = ""  # what stands before the arguments of a call
    entry: Spec | None = None  # set if its callers record its calls
    returns: Spec | None = None
    cost: int = 1


@dataclass(frozen=True)
class Scope:
    function: Function
    variables: tuple[Variable, ...]
    depth: int = 0
    repeats: int = 1
    may_return: bool = True

    def with_variable(self, variable: Variable) -> "Scope":
        others = tuple(each for each in self.variables if each.name != variable.name)
        return replace(self, variables=others + (variable,))

    def inside(self, repeats: int = 1) -> "Scope":
        return replace(self, depth=self.depth + 1, repeats=self.repeats * repeats)


@dataclass
class Program:
    files: dict[str, str] = field(default_factory=dict)
    specs: list[Spec] = field(default_factory=list)


class Generator:
    def __init__(self, seed: str, cxx: bool, floats: bool) -> None:
        self.random = random.Random(seed)
        self.cxx, self.floats = cxx, floats
        self.program = Program()
        self.functions: list[Function] = []
        self.lines: dict[str, list[str]] = {unit: [] for unit in ("shared", *UNITS)}
        self.unit = "shared"
        self.indent = 0
        self.serial = 0

    def file_name(self, unit: str) -> str:
        return "shared.h" if unit == "shared" else f"{unit}.{'cc' if self.cxx else 'c'}"

    def chance(self, share: float) -> bool:
        return self.random.random() < share

    def fresh(self, stem: str) -> str:
        self.serial += 1
        return f"{stem}{self.serial}"

    def emit(self, text: str, probed: Spec | None = None) -> None:
        self.indent -= text.startswith("}")
        self.lines[self.unit].append("\t" * self.indent + text)
        self.indent += text.endswith("{")
        if probed:
            probed.point = f"{self.file_name(self.unit)}:{len(self.lines[self.unit])}"

    # Expressions

    def operand(self, scope: Scope) -> str:
        variables = [each for each in scope.variables if each.values()]
        if not variables or self.chance(0.1):
            return f"{self.random.randrange(1, 300)}UL"
        return f"(unsigned long){self.random.choice(self.random.choice(variables).values()).expression}"

    def number(self, scope: Scope) -> str:
        a, b, small = self.operand(scope), self.operand(scope), self.random.randrange(2, 9)
        return self.random.choice((a, a, f"({a} + {small})", f"({a} * {small} + {b})", f"({a} ^ {b} >> 1)",
                                   f"({a} >> {small})", f"({a} & 4 ? {b} : {small})", f"(0 - {a})",
                                   "oracle_random()"))

    def condition(self, scope: Scope) -> str:
        return self.random.choice(("{} & 1", "{} % 3 == 0", "({} & 6) != 2")).format(self.number(scope))

    def integer(self, type: str, scope: Scope) -> str:
        """Most are made to exist. The others, an optimiser may merge into what is computed from them."""
        number = self.number(scope)
        return f"OPAQUE({type}, {number})" if self.chance(OPAQUE_SHARE) else f"({type}){number}"

    def value_of(self, type: str, scope: Scope) -> str:
        same = [each.name for each in scope.variables if each.type == type]
        if same and self.chance(0.4):
            return self.random.choice(same)
        if type == ITEM:
            return f"oracle_item({self.number(scope)})"
        if type == "double":
            return f"(double)({self.number(scope)} & 255)"
        if type == "enum mood":
            return f"OPAQUE({type}, {self.condition(scope)} ? CALM : WILD)"
        if type not in STRUCTS:
            return self.integer(type, scope)
        members = ", ".join(self.integer(kind, scope) for _, kind in STRUCTS[type])
        return f"{type.split()[1]}{{ {members} }}" if self.cxx else f"({type}){{ {members} }}"

    def any_type(self) -> str:
        others = (ITEM, ITEM, ITEM, "enum mood", *STRUCTS, *(("double",) if self.floats else ()))
        return self.random.choice(others if self.chance(0.35) else INTEGERS)

    # Records

    def new_spec(self, kind: str, point: str, variables: tuple[Variable, ...]) -> Spec:
        readable = [each for each in variables if each.values()]
        chosen = self.random.sample(readable, min(len(readable), self.random.randint(2, VALUES)))
        spec = Spec(len(self.program.specs), kind, point, [self.random.choice(each.values()) for each in chosen])
        self.program.specs.append(spec)
        return spec

    def note(self, spec: Spec, scope: Scope, expressions: list[str] | None = None) -> str:
        values = [each.expression for each in spec.values] if expressions is None else expressions
        scope.function.cost += scope.repeats
        return (f"{self.random.choice(('NOTE', 'oracle_note'))}({spec.number}, "
                f"{', '.join((values + ['0'] * VALUES)[:VALUES])});")

    def keep(self, spec: Spec) -> None:
        """Most probed variables are used again. One that is not may be gone by the time of the probe."""
        names = {each.expression.split("->")[0] for each in spec.values} - {"tally", "level"}
        if names and self.chance(KEPT_SHARE):
            self.emit(" ".join(f"KEEP({name});" for name in sorted(names)))

    def record_entry(self, point: str, scope: Scope) -> None:
        spec = self.new_spec("entry", point, scope.variables)
        self.emit(self.note(spec, scope))
        self.keep(spec)

    def noted_line(self, scope: Scope, text: str, pure: bool = False) -> None:
        """A line that is probed, after one that records what the probe must find."""
        spec = self.new_spec("line", "", scope.variables)
        spec.pure = pure
        self.emit(self.note(spec, scope))
        self.keep(spec)
        self.emit(text, spec)
        self.keep(spec)

    # Statements. Each returns the scope that follows it.

    def recording_line(self, scope: Scope) -> Scope:
        spec = self.new_spec("line", "", scope.variables)
        self.emit(self.note(spec, scope), spec)
        self.keep(spec)
        return scope

    def declaration(self, scope: Scope) -> Scope:
        type = self.any_type()
        variable = Variable(self.fresh("v"), type, type in INTEGERS)
        self.emit(f"{type} {variable.name} = {self.value_of(type, scope)};")
        return scope.with_variable(variable)

    def assignment(self, scope: Scope) -> Scope:
        targets = [each for each in scope.variables if each.assignable]
        if not targets:
            return self.declaration(scope)
        target = self.random.choice(targets)
        others = replace(scope, variables=tuple(each for each in scope.variables if each != target))
        value = self.value_of(target.type, scope)
        # One to itself is no code, even at -O0.
        text = f"{target.name} = {self.value_of(target.type, others) if value == target.name else value};"
        if self.chance(0.5):
            self.emit(text)
        elif self.chance(0.5):
            self.noted_line(scope, f"oracle_sink = {text}")
        else:
            self.noted_line(scope, text, pure=True)
        return scope

    def shadowing(self, scope: Scope) -> Scope:
        hidden = [each for each in scope.variables if each.assignable]
        if not hidden:
            return scope
        inner = Variable(self.random.choice(hidden).name, self.random.choice(INTEGERS), True)
        self.emit("{")
        self.emit(f"{inner.type} {inner.name} = ({inner.type})oracle_random();")
        self.recording_line(scope.with_variable(inner))
        self.emit("}")
        return scope

    def pick_callee(self, scope: Scope, tiny: bool = False) -> Function | None:
        visible = [each for each in self.functions if (each.unit in (self.unit, "shared") or each.exported)
                   and scope.function.cost + each.cost * scope.repeats <= COST_LIMIT
                   and (not tiny or each.name.startswith("tiny"))]
        return self.random.choice(visible) if visible else None

    def prepare_call(self, callee: Function, scope: Scope) -> str:
        """Returns a call that must then be made once. Its record is made here, if that is the caller's job."""
        scope.function.cost += callee.cost * scope.repeats
        arguments = [self.value_of(each.type, scope) for each in callee.parameters]
        if callee.entry:
            names = {each.name: self.fresh("t") for each in callee.parameters}
            for each, argument in zip(callee.parameters, arguments):
                self.emit(f"{each.type} {names[each.name]} = {argument};")
            arguments = list(names.values())
            self.emit(self.note(callee.entry, scope, [
                names[each.name] + value.expression[len(each.name):]
                for value in callee.entry.values for each in callee.parameters if value in each.values()]))
        return f"{callee.callee.format(self.random.randint(1, 2))}({', '.join(arguments)})"

    def call(self, scope: Scope) -> Scope:
        callee = self.pick_callee(scope)
        if not callee:
            return self.recording_line(scope)
        text = self.prepare_call(callee, scope)
        if callee.result == "void":
            self.emit(f"{text};")
            return scope
        variable = Variable(self.fresh("r"), callee.result, callee.result in INTEGERS)
        self.emit(f"{variable.type} {variable.name} = {text};")
        if callee.returns:
            self.emit(f"oracle_sink = {' + '.join(f'(unsigned long){v.expression}' for v in variable.values())};")
        return scope.with_variable(variable)

    def threaded_call(self, scope: Scope) -> Scope:
        """A small body between two tests of one condition, which invites a copy for each outcome."""
        callee = self.pick_callee(scope, tiny=True)
        if not callee:
            return scope
        flag = self.fresh("bad")
        self.emit(f"int {flag} = {self.condition(scope)};")
        text = self.prepare_call(callee, scope)
        self.emit(f"if ({flag})")
        self.emit("\toracle_sink++;")
        self.emit(f"{text};")
        self.emit(f"if ({flag})")
        self.emit(f"\toracle_sink = {self.number(scope)};")
        return scope

    def branch(self, scope: Scope) -> Scope:
        self.emit(f"if ({self.condition(scope)}) {{")
        self.block(scope.inside(), 2)
        if self.chance(0.5):
            self.emit("} else {")
            self.block(scope.inside(), 2)
        self.emit("}")
        return scope

    def cold_branch(self, scope: Scope) -> Scope:
        self.emit(f"if (__builtin_expect({self.condition(scope)}, 0)) {{")
        self.emit(f"oracle_complain({self.number(scope)});")
        self.block(scope.inside(), 1)
        self.emit("}")
        return scope

    def early_return(self, scope: Scope) -> Scope:
        if scope.may_return:
            self.emit(f"if ({self.condition(scope)}) {{")
            self.leave(scope)
            self.emit("}")
        return scope

    def loop(self, scope: Scope) -> Scope:
        index, count = Variable(self.fresh("i"), "int"), self.random.randint(2, 4)
        limit = str(count)
        if self.chance(0.5):
            limit = self.fresh("n")
            self.emit(f"int {limit} = (int)({self.number(scope)} % {count + 1});")
        self.emit(f"for (int {index.name} = 0; {index.name} < {limit}; {index.name}++) {{")
        self.block(scope.inside(count).with_variable(index), 2)
        self.emit("}")
        return scope

    def switch(self, scope: Scope) -> Scope:
        self.emit(f"switch ({self.number(scope)} % 6) {{")
        for case in range(5):
            self.emit(f"case {case}: {{")
            if self.chance(0.4):
                self.random.choice((self.call, self.recording_line))(scope.inside())
            else:
                self.emit(f"oracle_sink = {self.number(scope)};")
            if self.chance(0.8):
                self.emit("break;")
            self.emit("}")
        self.emit("}")
        return scope

    def odd_frame(self, scope: Scope) -> Scope:
        name = self.fresh("buffer")
        # The kernel's unwinder tables cannot describe a realigned frame.
        aligned = " __attribute__((aligned(64)))" if self.floats else ""
        self.emit(f"char {name}[{self.random.choice((24, 136))}]{aligned};")
        self.emit(f"oracle_escape({name});")
        return scope

    def closure(self, scope: Scope) -> Scope:
        if not self.cxx:
            return self.recording_line(scope)
        name, parameter = self.fresh("closure"), Variable(self.fresh("p"), self.random.choice(INTEGERS), True)
        self.emit(f"auto {name} = []({parameter.type} {parameter.name}) {{")
        self.recording_line(Scope(scope.function, (parameter,), repeats=2 * scope.repeats))
        self.emit("};")
        for _ in range(2):
            self.emit(f"{name}({self.value_of(parameter.type, scope)});")
        return self.recording_line(scope)

    def block(self, scope: Scope, most: int) -> Scope:
        plain: list[Callable[[Scope], Scope]] = [
            self.recording_line, self.declaration, self.assignment, self.assignment, self.call, self.call,
            self.call, self.threaded_call, self.shadowing]
        nested: list[Callable[[Scope], Scope]] = [
            self.branch, self.cold_branch, self.early_return, self.loop, self.loop, self.switch, self.odd_frame,
            self.closure]
        for _ in range(self.random.randint((most + 1) // 2, most)):
            scope = self.random.choice(plain + (nested if scope.depth < 2 and self.chance(0.7) else []))(scope)
        return scope

    def leave(self, scope: Scope) -> None:
        function = scope.function
        callee = self.pick_callee(scope)
        if function.returns:
            result = Variable(self.fresh("result"), function.result)
            self.emit(f"{result.type} {result.name} = {self.value_of(result.type, scope)};")
            self.emit(self.note(function.returns, scope, [
                each.argument.replace("$retval", result.name) for each in function.returns.values]))
            self.emit(f"return {result.name};")
        elif callee and callee.result == function.result and not callee.returns:
            self.emit(f"{'' if function.result == 'void' else 'return '}{self.prepare_call(callee, scope)};")
            if function.result == "void":
                self.emit("return;")
        else:
            self.emit("return;" if function.result == "void" else f"return {self.value_of(function.result, scope)};")

    # Functions

    def new_function(self, stem: str, unit: str, types: list[str], result: str) -> Function:
        self.unit = unit
        parameters = [Variable(self.fresh("a"), type, type in INTEGERS) for type in types]
        name = self.fresh(stem)
        return Function(name, unit, parameters, result, callee=name)

    def head(self, function: Function, prefix: str) -> str:
        parameters = ", ".join(f"{each.type} {each.name}" for each in function.parameters) or "void"
        return f"{prefix}{function.result} {function.name}({parameters})"

    def open_function(self, function: Function, prefix: str) -> None:
        self.emit(self.head(function, prefix))
        self.emit("{")

    def close_function(self, function: Function) -> None:
        self.emit("}")
        self.emit("")
        self.functions.append(function)

    def globals_in(self, unit: str) -> tuple[Variable, ...]:
        return (Variable("tally", "int"),) + (() if unit == "shared" else (Variable("level", "long"),))

    def body(self, function: Function, point: str, outer: tuple[Variable, ...]) -> None:
        scope = Scope(function, (*function.parameters, self.random.choice(outer)))
        self.record_entry(point, scope)
        if self.chance(0.3):  # a quick way out, which invites partial inlining
            self.early_return(scope)
        self.leave(self.block(scope, 4))

    def tiny_function(self, unit: str) -> None:
        """One store, like spin_unlock(). Its callers record its calls."""
        # gcc would fold two of one type and then inline them, and describe both as the one that it kept.
        taken = [each.parameters[0].type for each in self.functions]
        while (type := self.random.choice((*INTEGERS, ITEM))) in taken:
            pass
        function = self.new_function("tiny", unit, [type], "void")
        function.entry = self.new_spec("entry", function.name, tuple(function.parameters))
        self.open_function(function, "static inline ")
        self.emit(f"oracle_sink = {function.entry.values[0].expression};")
        self.keep(function.entry)
        self.close_function(function)

    def identical_functions(self, unit: str) -> None:
        """Two that differ only in their names and types, for a compiler or linker to fold."""
        salt, prefix = self.random.randrange(3, 99), self.random.choice(("static ", ""))
        for type in ("long", "unsigned long"):
            function = self.new_function("alike", unit, [type], "void")
            function.entry = self.new_spec("entry", function.name, tuple(function.parameters))
            self.open_function(function, f"{prefix}__attribute__((noinline)) ")
            self.emit(f"oracle_sink = (long)((unsigned long){function.parameters[0].name} * {salt});")
            self.close_function(function)

    def namesakes(self) -> None:
        """A static function of one name in each unit."""
        name = self.fresh("twin")
        for unit in UNITS:
            function = self.new_function("twin", unit, [self.any_type(), "int"], "long")
            function.name = function.callee = name
            self.open_function(function, self.random.choice(("static ", "static __attribute__((noinline)) ")))
            self.body(function, f"{name}@{self.file_name(unit)}", self.globals_in(unit))
            self.close_function(function)

    def recursive_function(self, unit: str) -> None:
        function = self.new_function("descend", unit, ["unsigned int", "unsigned long"], "unsigned long")
        steps, sum = (each.name for each in function.parameters)
        scope = Scope(function, tuple(function.parameters), repeats=4)
        self.open_function(function, self.random.choice(("", "static ", "__attribute__((noinline)) ")))
        self.record_entry(function.name, scope)
        self.emit(f"if ({steps} % 4 == 0)")
        self.emit(f"\treturn {sum};")
        self.recording_line(scope)
        # Not a tail call: one that became a loop leaves no trace of the call in the file.
        self.emit(f"return {function.name}({steps} - 1, {sum} * 3 + 1) >> 1;")
        self.close_function(function)

    def looping_function(self, unit: str) -> None:
        """Its first instruction can be the head of its loop."""
        function = self.new_function("spin", unit, ["unsigned char"], "void")
        function.entry = self.new_spec("entry", function.name, tuple(function.parameters))
        self.open_function(function, self.random.choice(("static inline ", "__attribute__((noinline)) ")))
        self.emit("do")
        self.emit(f"\toracle_sink = {function.parameters[0].name};")
        self.emit(f"while (++{function.parameters[0].name} % 4);")
        self.close_function(function)

    def unused_function(self, unit: str) -> None:
        """Long enough that, once it is discarded, its lines lie over live code."""
        function = self.new_function("unused", unit, ["long"], "void")
        scope = Scope(function, tuple(function.parameters))
        self.open_function(function, "")
        self.emit(f'__asm__ volatile(".rept {self.random.randrange(4200, 7000)}; nop; .endr");')
        self.threaded_call(self.call(scope))
        self.emit("}")

    def plain_function(self, unit: str) -> None:
        types = [self.any_type() for _ in range(self.random.choice((1, 2, 2, 3, 3, 4, 8)))]
        function = self.new_function("work", unit, types, self.random.choice(("void", "int", "long", "long")))
        prefix = self.random.choice(("static inline ", "static inline __attribute__((always_inline)) ") + (
            () if unit == "shared" else
            ("static ", "static __attribute__((noinline)) ", "static __attribute__((cold)) ", "", "",
             "__attribute__((noinline)) ", "__attribute__((noinline)) ", "__attribute__((noinline)) ")))
        function.exported = "static" not in prefix
        if function.exported and prefix:
            function.result = self.random.choice((*INTEGERS, "struct pair"))
            function.returns = self.new_spec("return", f"{function.name}%return",
                                             (Variable("$retval", function.result),))
        self.open_function(function, prefix)
        self.body(function, function.name, self.globals_in(unit))
        self.close_function(function)
        if function.exported:
            self.unit = "shared"
            self.emit(self.head(function, "") + ";")
        elif unit != "shared" and self.chance(0.3):
            self.emit(f"static __typeof__({function.name}) *volatile to_{function.name} = {function.name};")
            self.functions.append(replace(function, callee=f"to_{function.name}"))

    def scoped_function(self, unit: str) -> None:
        """In a namespace or a class, which has a `level` of its own; or a template."""
        function = self.new_function("act", unit, [self.any_type(), self.random.choice(INTEGERS)], "long")
        owner, level = self.fresh("Owner"), Variable("level", "long")
        form = self.random.choice(("namespace", "struct", "template"))
        if form == "template":
            self.open_function(function, "template <int N> ")
            self.emit("oracle_sink = N;")
            self.body(function, function.name, self.globals_in(unit))
            function.callee = f"{function.name}<{{}}>"
            self.close_function(function)
            return
        self.emit(f"{form} {owner} {{")
        self.emit(f"volatile long level = {self.random.randrange(10000, 20000)};")
        self.open_function(function, self.random.choice(("", "__attribute__((noinline)) ")))
        self.body(function, f"{owner}::{function.name}",
                  (level, Variable("this->level", "long")) if form == "struct" else (level,))
        self.close_function(function)
        self.emit(f"}} the_{owner};" if form == "struct" else "}")
        function.callee = f"the_{owner}.{function.name}" if form == "struct" else f"{owner}::{function.name}"

    def driver(self, unit: str) -> None:
        """Calls each function of the unit, several times."""
        self.unit = unit
        function = Function(f"drive_{unit}", unit, [], "void")
        self.open_function(function, "")
        self.emit("unsigned long seed = oracle_random();")
        self.emit("level += 3;")
        self.emit("tally += 7;")
        scope = Scope(function, (Variable("seed", "unsigned long"),), may_return=False)
        for callee in self.functions:
            if callee.unit in (unit, "shared"):
                text = self.prepare_call(callee, scope)
                members = [f"(unsigned long){each.expression}" for each in Variable("got", callee.result).values()]
                self.emit(f"{text};" if callee.result == "void" else
                          f"{{ {callee.result} got = {text}; oracle_sink = {' + '.join(members)}; }}")
        self.emit("}")

    def generate(self) -> Program:
        self.emit('#include "oracle.h"')
        self.emit("extern volatile int tally;")
        for self.unit in UNITS:
            self.emit('#include "shared.h"')
            self.emit(f"static volatile long level = {self.random.randrange(100, 9000)};")
        self.emit("volatile int tally = -40;")
        for unit in ("shared", *UNITS):
            self.tiny_function(unit)
        for _ in range(2):
            self.plain_function("shared")
        special: list[Callable[[str], None]] = [self.identical_functions, self.recursive_function,
                                                self.looping_function, self.unused_function]
        ordinary = (self.plain_function, self.plain_function, *[self.scoped_function] * self.cxx)
        writers = special + [self.random.choice(ordinary) for _ in range(FUNCTIONS - 8)]
        self.random.shuffle(writers)
        self.namesakes()
        for write in writers:
            write(self.random.choice(UNITS))
        for unit in UNITS:
            self.driver(unit)
        self.emit(f"void drive_{UNITS[0]}(void);")
        self.emit("void oracle_run(void)")
        self.emit("{")
        self.emit(f"for (volatile int round = 0; round < {ROUNDS}; round = round + 1) {{")
        for unit in UNITS:
            self.emit(f"drive_{unit}();")
        self.emit("}")
        self.emit("}")
        self.program.files = {self.file_name(unit): "\n".join(lines) + "\n" for unit, lines in self.lines.items()}
        return self.program
