// Package style checks the rules of the source that no linter knows.
package style

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

// A reader takes the statement of an if for part of its test, and overlooks one that does unrelated work.
func TestEveryIfUsesItsStatement(t *testing.T) {
	module := testenv.Run(t, testenv.Tool(t, "go"), "env", "GOMOD").Stdout
	root := filepath.Dir(strings.TrimSpace(module))
	files := token.NewFileSet()
	parsed := 0
	err := fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case path == ".git" && entry.IsDir(), path == "build":
			return fs.SkipDir
		case filepath.Ext(path) != ".go":
			return nil
		}
		file, err := parser.ParseFile(files, filepath.Join(root, path), nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		parsed++
		for _, statement := range unrelatedIfs(file) {
			line := files.Position(statement.Pos()).Line
			t.Errorf("%s:%d: the condition ignores the if's statement; give that a line of its own", path, line)
		}
		return nil
	})
	if err != nil || parsed == 0 {
		t.Fatalf("parsed %d files under %s: %v", parsed, root, err)
	}
}

// unrelatedIfs returns each if that has a statement, and whose condition reads nothing that the statement sets.
func unrelatedIfs(root ast.Node) []*ast.IfStmt {
	var found []*ast.IfStmt
	for node := range ast.Preorder(root) {
		statement, ok := node.(*ast.IfStmt)
		if ok && statement.Init != nil && !readsAny(statement.Cond, targets(statement.Init)) {
			found = append(found, statement)
		}
	}
	return found
}

// targets returns what a statement sets.
func targets(statement ast.Stmt) []ast.Expr {
	switch statement := statement.(type) {
	case *ast.AssignStmt:
		return statement.Lhs
	case *ast.IncDecStmt:
		return []ast.Expr{statement.X}
	default:
		return nil
	}
}

func readsAny(condition ast.Expr, targets []ast.Expr) bool {
	for node := range ast.Preorder(condition) {
		part, ok := node.(ast.Expr)
		if ok && slices.ContainsFunc(targets, func(target ast.Expr) bool { return same(target, part) }) {
			return true
		}
	}
	return false
}

func same(a, b ast.Expr) bool { return types.ExprString(a) == types.ExprString(b) }

func TestUnrelatedIfs(t *testing.T) {
	for source, want := range map[string]int{
		"if err != nil {}":                            0,
		"if err := f(); err != nil {}":                0,
		"if _, ok := m[k]; !ok {}":                    0,
		"if s.n, err = f(); s.n > 0 {}":               0,
		"if list = append(list, 1); len(list) > 1 {}": 0,
		"if counts[k]++; counts[k] > 1 {}":            0,
		"if x = 1; err != nil {}":                     1,
		"if f(); err != nil {}":                       1,
		"if n++; done {}":                             1,
		"if c <- 1; done {}":                          1,
		"if s.a = 1; s.b > 0 {}":                      1,
		"if x := 1; xs != nil {}":                     1,
		"if a {} else if x = 1; b {}":                 1,
		"go func() { if f(); a { if g(); b {} } }()":  2,
	} {
		function, err := parser.ParseExpr("func() { " + source + " }")
		if err != nil {
			t.Fatalf("%s: %v", source, err)
		}
		if got := len(unrelatedIfs(function)); got != want {
			t.Errorf("%s: found %d, want %d", source, got, want)
		}
	}
}
