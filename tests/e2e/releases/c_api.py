"""Describes the public headers in C, so that a compiler can compare later ones with them."""

import re

import releases
from harness import run


def describe_api(scratch):
    """A C file that builds only while the public functions, structs and constants are today's."""
    headers = "".join(f"#include <{path.name}>\n" for path in sorted(releases.INCLUDE.iterdir()))
    cc = ["cc", f"-I{releases.INCLUDE}", "-xc", "-"]
    text = run(*cc, "-E", "-P", input=headers).stdout
    numbers = [
        name
        for body in re.findall(r"enum kprof_\w+ {(.*?)}", text, re.S)
        for name in re.findall(r"KPROF_\w+", body)
    ]
    macros = run(*cc, "-E", "-dM", input=headers).stdout
    numbers += sorted(
        re.findall(r"define (KPROF_(?!VERSION)\w+) (?:\d+|UINT\d+_MAX)$", macros, re.M)
    )
    types = re.findall(r"typedef [^;{]*kprof_[^;]*;", text)
    for struct, body in re.findall(r"(struct kprof_\w+) {(.*?)}", text, re.S):
        for member in body.split(";")[:-1]:
            name = (re.search(r"\(\*(\w+)", member) or re.search(r"(\w+)(\[\d+])?$", member))[1]
            unnamed = re.sub(rf"\b{name}\b", "", " ".join(member.split()), count=1)
            own = f"__typeof__((({struct} *)0)->{name})"
            numbers += [f"offsetof({struct}, {name})"]
            numbers += [f"__builtin_types_compatible_p({own}, {unnamed})"]
    prints = "".join(f'printf("%llu\\n", (unsigned long long){number});' for number in numbers)
    headers += "#include <stddef.h>\n"
    program = f"{headers}#include <stdio.h>\nint main(void) {{{prints}}}"
    run(*cc, "-o", scratch / "numbers", input=program)
    values = run(scratch / "numbers").stdout.split()
    checks = [f'_Static_assert({n} == {v}U, "");' for n, v in zip(numbers, values, strict=True)]
    functions = re.findall(r'visibility\("default"\)\)\) (.*?;)', text, re.S)
    return headers + "\n".join([*(" ".join(f.split()) for f in functions + types), *checks, ""])
