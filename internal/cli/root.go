// Package cli is ippoolctl's commands: flags in, tables or JSON out. The work
// itself is done by the packages that the plugin uses.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/ippool-ipam/ippool-ipam/internal/cli/terminal"
	"github.com/ippool-ipam/ippool-ipam/internal/version"
)

const program = "ippoolctl"

// The exit statuses.
const (
	exitFine     = 0
	exitFindings = 1 // or the command could not do its work
	exitUsage    = 2
)

// errFindings ends a command whose report has said all there is to say.
var errFindings = errors.New("there are findings")

// A usageError is a mistake on the command line. It makes the exit status 2.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// noArgs is cobra.NoArgs, which would call a stray argument an unknown command.
// The hint, unless empty, says what was probably meant.
func noArgs(hint string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return nil
		}
		return usagef("%s takes no arguments, but got %q\n%s", cmd.Name(), args[0], hint)
	}
}

// Main runs the command line in os.Args and returns the exit status.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // A second signal ends the process.

	name, args := program, os.Args[1:]
	switch filepath.Base(os.Args[0]) {
	case "kubectl-ippool":
		name = "kubectl ippool"
	case "kubectl_complete-ippool": // the name by which kubectl asks a plugin for completions
		args = append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	root := newRoot(name)
	root.SetArgs(args)
	started := false
	for _, cmd := range root.Commands() {
		cmd.Example = strings.ReplaceAll(cmd.Example, program+" ", name+" ")
		if run := cmd.RunE; run != nil {
			cmd.RunE = func(cmd *cobra.Command, args []string) error {
				started = true
				return run(cmd, args)
			}
		}
	}

	cmd, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return exitFine
	case errors.Is(err, errFindings):
		return exitFindings
	}
	complain(name, err)
	// Until a command starts, cobra has only been reading its command line.
	if !started || errors.As(err, new(usageError)) {
		fmt.Fprintf(os.Stderr, "See \"%s --help\".\n", cmd.CommandPath())
		return exitUsage
	}
	return exitFindings
}

func newRoot(name string) *cobra.Command {
	root := &cobra.Command{
		Use:   program,
		Short: "Explain, check and fix the addresses that ippool-ipam gives to pods",
		Long: `Explain, check and fix the addresses that ippool-ipam gives to pods.

If a pod is stuck, start with "` + name + ` explain --pod NAMESPACE/NAME".
The exit status is 0 if all is well, 1 if a command finds an error or fails, and 2
for a mistake on the command line.`,
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: name},
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	addVersionFlag(root)
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Look at the cluster, from anywhere that kubectl works:", []*cobra.Command{newPools(), newWhois(), newExplain(), newValidate()}},
		{"Look at one node, as root on that node:", []*cobra.Command{onlyOnNode(newStatus()), onlyOnNode(newLeases())}},
		{"Free addresses, as root on their node (retained ones from anywhere):", []*cobra.Command{newGC(), newRelease()}},
		{"Install and run ippool-ipam (its own pods use these):", []*cobra.Command{newInstall(), newUninstall(), newAgent(), newController()}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, cmd := range group.commands {
			cmd.GroupID = group.title
			root.AddCommand(cmd)
		}
	}
	root.AddCommand(newVersion(), newTeardown())
	addBuiltIns(root)
	return root
}

// addVersionFlag replaces cobra's own flag, whose text only a template can change.
// Running any template makes the linker keep every exported method of every
// type, and that costs the agent megabytes of memory on each node.
func addVersionFlag(root *cobra.Command) {
	wanted := root.Flags().BoolP("version", "v", false, "version for "+root.DisplayName())
	root.RunE = func(cmd *cobra.Command, _ []string) error {
		if !*wanted {
			return cmd.Help()
		}
		_, err := fmt.Fprintln(cmd.OutOrStdout(), program, version.String())
		return err
	}
}

// addBuiltIns adds cobra's own commands. Left to itself, it would answer an
// unknown topic or shell with some help and success.
func addBuiltIns(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "help":
			cmd.Args = func(_ *cobra.Command, topic []string) error {
				found, rest, err := root.Find(topic)
				return cmp.Or(err, cobra.NoArgs(found, rest))
			}
		case "completion":
			// Only a command that runs has its arguments checked.
			cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
		}
	}
}

func complain(name string, err error) {
	p := terminal.NewPrinter(os.Stderr)
	p.Message(terminal.Plain.Of("%s: ", name), err.Error())
	_ = p.Flush() // There is nowhere left to report it.
}
