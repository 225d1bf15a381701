// Package layout_test checks the tree against the table in docs/architecture.md.
package layout_test

import (
	"maps"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/ippool-ipam/ippool-ipam/test/internal/binaries"
)

const module = "github.com/ippool-ipam/ippool-ipam/"

func TestTheManualListsEveryInternalPackage(t *testing.T) {
	listed, found := slices.Sorted(maps.Keys(layers(t))), slices.Sorted(maps.Keys(imports(t, "internal")))
	if diff := cmp.Diff(listed, found); diff != "" {
		t.Errorf("docs/architecture.md and internal/ differ (-manual +tree):\n%s", diff)
	}
}

func TestPackagesImportOnlyFromTheirLayerAndThoseAbove(t *testing.T) {
	layer := layers(t)
	for pkg, imported := range imports(t, "internal") {
		for _, other := range imported {
			if layer[other] > layer[pkg] {
				t.Errorf("%s imports %s, which docs/architecture.md lists below it", pkg, other)
			}
		}
	}
}

func TestPublicPackagesImportOnlyTheFirstLayer(t *testing.T) {
	layer := layers(t)
	for pkg, imported := range imports(t, "pkg") {
		for _, other := range imported {
			if layer[other] > 0 {
				t.Errorf("%s imports %s", pkg, other)
			}
		}
	}
}

func TestReportsDoNotImportEachOther(t *testing.T) {
	for pkg, imported := range imports(t, "internal/report") {
		for _, other := range imported {
			if strings.HasPrefix(other, "internal/report/") && other != "internal/report/finding" && other != "internal/report/usage" {
				t.Errorf("%s imports %s; move what they share to internal/report", pkg, other)
			}
		}
	}
}

func TestTheProductImportsNoTestHelper(t *testing.T) {
	for pkg, imported := range imports(t, "internal", "pkg", "cmd", "plugins") {
		for _, other := range imported {
			if strings.HasPrefix(other, "test/") {
				t.Errorf("%s imports %s", pkg, other)
			}
		}
	}
}

// layers returns the row of each package in the manual's table of layers.
func layers(t *testing.T) map[string]int {
	t.Helper()
	page := read(t, binaries.Source(t, "docs/architecture.md"))
	rows := regexp.MustCompile(`(?m)^\| \d+ \|([^|]+)\|`).FindAllStringSubmatch(page, -1)
	if len(rows) == 0 {
		t.Fatal("docs/architecture.md has no table of layers")
	}
	layer := map[string]int{}
	for i, row := range rows {
		for _, name := range regexp.MustCompile("`([^`]+)`").FindAllStringSubmatch(row[1], -1) {
			layer["internal/"+name[1]] = i
		}
	}
	return layer
}

// imports returns what the packages under some directories import from this module.
func imports(t *testing.T, dirs ...string) map[string][]string {
	t.Helper()
	args := []string{"list", "-f", `{{.ImportPath}} {{join .Imports " "}}`}
	for _, dir := range dirs {
		args = append(args, module+dir+"/...")
	}
	out, err := exec.Command("go", args...).Output()
	if err != nil {
		t.Fatal(err)
	}
	graph := map[string][]string{}
	for line := range strings.Lines(string(out)) {
		var ours []string
		for path := range strings.FieldsSeq(line) {
			if pkg, ok := strings.CutPrefix(path, module); ok {
				ours = append(ours, pkg)
			}
		}
		graph[ours[0]] = ours[1:]
	}
	return graph
}
