"""Which of the library's source files use which, read from their paths to items."""

import re
from pathlib import Path


def code_of(path):
    """Without comments, strings and unit tests."""
    text = re.split(r"^#\[cfg\(test\)\]\nmod \w+ \{", path.read_text(), flags=re.M)[0]
    return re.sub(r"""//[^\n]*|'\\?"'|"(?:\\.|[^"\\])*\"""", "", text, flags=re.S)


def expand(tree):
    """The paths of `a::{b, c::{self, d as e}}`, each with the name that it is given."""
    tree = tree.strip()
    if "{" not in tree:
        path, _, alias = tree.partition(" as ")
        names = [name for name in path.split("::") if name != "self" or path.startswith("self::")]
        return [(names, alias or (names[-1] if names else None))]
    prefix, inner = tree[: tree.index("{")].split("::")[:-1], tree[tree.index("{") + 1 : -1]
    branches, depth = [""], 0
    for letter in inner:
        depth += (letter == "{") - (letter == "}")
        if letter == "," and depth == 0:
            branches.append("")
        else:
            branches[-1] += letter
    leaves = [leaf for branch in branches if branch.strip() for leaf in expand(branch)]
    return [(prefix + names, alias or prefix[-1]) for names, alias in leaves]


class Sources:
    """A module is a tuple of names, such as ("state", "disk", "table")."""

    def __init__(self, folder: Path):
        self.code = {}
        for path in folder.rglob("*.rs"):
            names = path.relative_to(folder).with_suffix("").parts
            if "tests" not in names:
                self.code[names[:-1] if names[-1] in ("mod", "lib") else names] = code_of(path)
        self.imported = {module: self._imports(module) for module in self.code}

    def _imports(self, module):
        trees = re.findall(r"\buse ([^;<]+);", self.code[module])
        return {alias: names for tree in trees for names, alias in expand(" ".join(tree.split()))}

    def _home(self, module, names):
        """The module that defines what these names lead to, through any re-exports. None outside the crate."""
        first = names[0]
        if first not in ("crate", "super", "self") and (*module, first) not in self.code:
            target = self.imported[module].get(first)
            return self._home(module, target + names[1:]) if target and target[0] != first else None
        for at, name in enumerate(names):
            if name == "crate":
                module = ()
            elif name == "super":
                module = module[:-1]
            elif (*module, name) in self.code:
                module = (*module, name)
            elif name != "self":
                return self._home(module, names[at:]) or module
        return module

    def used_by(self, module):
        without_imports = re.sub(r"\buse [^;<]+;", "", self.code[module])
        paths = [path.split("::") for path in re.findall(r"(?<![\w:])\w+(?:::\w+)+", without_imports)]
        # A re-export is no use.
        names = set(re.findall(r"\w+", without_imports))
        paths += [path for alias, path in self.imported[module].items() if alias in names or alias == "*"]
        return {self._home(module, path) for path in paths} - {None, (), module}

    def layers(self):
        return re.findall(r"^mod (\w+);", self.code[()], flags=re.M)

    def upward_uses(self):
        rank = {layer: at for at, layer in enumerate(self.layers())}
        pairs = [(user, used) for user in self.code if user for used in self.used_by(user)]
        return sorted((user, used) for user, used in pairs if rank[used[0]] > rank[user[0]])

    def circles(self):
        """The sets of files in which each uses all the others, directly or not."""
        reach = {module: self.used_by(module) for module in self.code}
        for through in reach:
            for reached in reach.values():
                if through in reached:
                    reached |= reach[through]
        sets = {frozenset(other for other in reach[module] if module in reach[other]) for module in reach}
        return sorted(sorted("/".join(module) for module in circle) for circle in sets if circle)
