package cli

import (
	"errors"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

var errNoCluster = errors.New("no cluster is configured; pass --kubeconfig or set KUBECONFIG")

// kubeFlags find a cluster as kubectl does: the flag, $KUBECONFIG,
// ~/.kube/config, and in a pod its service account.
type kubeFlags struct{ kubeconfig, context string }

func (k *kubeFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&k.kubeconfig, "kubeconfig", "", "kubeconfig `file` (default: the one that kubectl uses)")
	flags.StringVar(&k.context, "context", "", "kubeconfig context `name`")
}

func (k *kubeFlags) loader() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = k.kubeconfig
	rules.MigrationRules = nil // They would write to the home directory.
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: k.context})
}

func (k *kubeFlags) restConfig() (*rest.Config, error) {
	config, err := k.loader().ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errNoCluster
	}
	return config, err
}

func (k *kubeFlags) completeContext(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	config, _ := k.loader().RawConfig() // An unreadable one has no contexts to offer.
	return slices.Sorted(maps.Keys(config.Contexts)), cobra.ShellCompDirectiveNoFileComp
}
