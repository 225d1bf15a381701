package cli

import (
	"net"
	"os"
	"path/filepath"

	"github.com/spf13/pflag"

	"github.com/ippool-ipam/ippool-ipam/internal/config/conflist"
	"github.com/ippool-ipam/ippool-ipam/internal/kube/credential"
)

// confDirFlags find the files of the node's networks, which need not use the plugin yet.
type confDirFlags struct{ dir, file string }

func (c *confDirFlags) register(flags *pflag.FlagSet, fileUsage string) {
	flags.StringVar(&c.dir, "conf-dir", "", "the runtime's `directory` of CNI configuration files (default: that of --conf, or "+conflist.DefaultDir+")")
	flags.StringVar(&c.file, "conf", "", fileUsage)
}

// resolve returns an absolute directory, and the name of a file in it or none.
func (c *confDirFlags) resolve() (dir, name string, err error) {
	dir = c.dir
	if c.file != "" {
		var parent string
		switch parent, name = filepath.Split(c.file); {
		case dir == "":
			dir = parent
		case parent != "" && filepath.Clean(parent) != filepath.Clean(dir):
			return "", "", usagef("--conf %q is not in --conf-dir %q; pass only one", c.file, dir)
		}
	}
	if _, err := os.Stat(name); dir == "" && err == nil {
		dir = "."
	} else if dir == "" {
		dir = conflist.DefaultDir
	}
	dir, err = filepath.Abs(dir)
	return dir, name, err
}

// accountFlags find the service account of the pod that ippoolctl runs in.
type accountFlags struct{ server, dir string }

func (a *accountFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&a.server, "server", "", "in a pod, the API server's `URL` as the host reaches it (default: the kubernetes Service)")
	flags.StringVar(&a.dir, "service-account-dir", credential.DefaultDir, "in a pod, the `directory` with its token and ca.crt")
}

// account returns nil outside a pod.
func (a *accountFlags) account() *credential.Account {
	if a.server != "" {
		return &credential.Account{Server: a.server, Dir: a.dir}
	}
	host, port := os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT")
	if _, err := os.Stat(a.dir); host == "" || port == "" || err != nil {
		return nil
	}
	return &credential.Account{Server: "https://" + net.JoinHostPort(host, port), Dir: a.dir}
}
