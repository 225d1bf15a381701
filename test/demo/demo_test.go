package main

import (
	"strings"
	"testing"

	"github.com/ippool-ipam/ippool-ipam/test/internal/binaries"
	"github.com/ippool-ipam/ippool-ipam/test/nstest"
)

func TestMain(m *testing.M) { nstest.Main(m) }

// `make demo` covers the story with cnitool. This is the fallback, which a
// machine that has namespaces never takes.
func TestStoryWithoutNamespaces(t *testing.T) {
	n := node{dir: t.TempDir()}
	var out strings.Builder
	if err := tell(&out, n, direct{node: n, plugin: binaries.Path(t, binaries.Plugin)}); err != nil {
		t.Fatalf("%v, after:\n%s", err, &out)
	}
	if text := out.String(); !strings.Contains(text, "encoder has 10.244.1.128/24") || strings.Contains(text, "can ping") {
		t.Errorf("got a story that lacks the pool's address or claims a ping:\n%s", text)
	}
}
