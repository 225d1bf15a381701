// Demo shows the plugin at work without a cluster, and leaves nothing behind.
// It checks the result of every step.
package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/ippool-ipam/ippool-ipam/test/internal/binaries"
	"github.com/ippool-ipam/ippool-ipam/test/nstest"
)

func main() {
	if err := run(nstest.Enter()); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

// run falls back to calling the plugin directly if noSandbox is not nil.
func run(noSandbox error) error {
	dir, err := os.MkdirTemp("", "ippool-ipam-demo")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	fmt.Println("Building the programs. The first time, this takes a few minutes.")
	plugin, err := binaries.Build(binaries.Plugin)
	if err != nil {
		return err
	}
	defer os.RemoveAll(filepath.Dir(plugin))

	n := node{dir: dir}
	if noSandbox != nil {
		fmt.Printf("This machine does not let the demo create namespaces (%v).\nIt will call the plugin directly, so pods get addresses but no interfaces.\n", noSandbox)
		return tell(os.Stdout, n, direct{node: n, plugin: plugin})
	}
	rt, err := newCNITool(n)
	if err != nil {
		return err
	}
	fmt.Println("Running cnitool and the bridge plugin in throwaway namespaces.")
	return tell(os.Stdout, n, rt)
}
