package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// errOffNode ends a command that finds none of the plugin's networks on this machine.
var errOffNode = errors.New("run this on a node that uses ippool-ipam, as root, or pass --conf")

// onlyOnNode makes a command suggest others if it is not run on a node, or is
// given a flag that names a cluster or a node.
func onlyOnNode(cmd *cobra.Command) *cobra.Command {
	instead := func() string {
		return fmt.Sprintf(`from anywhere, use "%[1]s pools", "%[1]s whois" or "%[1]s explain"`, cmd.Root().DisplayName())
	}
	remote := []string{"kubeconfig", "context", "cluster", "server", "live", "node", "nodes", "node-name", "all-nodes", "all-namespaces", "A", "namespace", "n"}
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && slices.Contains(remote, unknown.GetSpecifiedName()) {
			return fmt.Errorf("%s reports only on the node that it runs on, and cannot be pointed elsewhere\n%s", cmd.Name(), instead())
		}
		return err
	})
	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		err := run(cmd, args)
		if errors.Is(err, errOffNode) {
			return fmt.Errorf("%w; %s", err, instead())
		}
		return err
	}
	return cmd
}
