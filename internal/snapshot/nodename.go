package snapshot

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"k8s.io/client-go/rest"

	"github.com/ippool-ipam/ippool-ipam/internal/kube"
)

// NodeName returns the Node that the plugin would look for, given its keys
// nodeName and kubeconfig. Either may be empty.
func NodeName(configured, kubeconfig string) string {
	return findName(configured, func() (*rest.Config, error) { return kube.LoadKubeconfig(kubeconfig) }).name
}

// A nodeName is the name to look for, and where it came from.
type nodeName struct{ name, origin string }

const fromCertificate = "from the kubelet's certificate"

func (n nodeName) String() string { return fmt.Sprintf("%q (%s)", n.name, n.origin) }

func findName(configured string, kubeconfig func() (*rest.Config, error)) nodeName {
	if configured != "" {
		return configuredName(configured)
	}
	if config, err := kubeconfig(); err == nil {
		if name, ok := kube.KubeletName(config); ok {
			return nodeName{name, fromCertificate}
		}
	}
	return hostname()
}

func configuredName(name string) nodeName { return nodeName{name, "from ipam.nodeName"} }

func hostname() nodeName {
	name, _ := os.Hostname() // An empty one is then reported as the name that was tried.
	return nodeName{strings.ToLower(strings.TrimSpace(name)), "the hostname"}
}

// blameName explains a failure to read the Node, if a wrong name can be its cause.
func (a *API) blameName(wanted nodeName, err error) error {
	forbidden := kube.HasStatus(err, http.StatusForbidden)
	if own := findName("", a.kubeconfig); forbidden && own.origin == fromCertificate && own.name != wanted.name {
		return &otherNodeError{wanted: wanted, kubelet: own.name, refusal: err}
	}
	if forbidden || errors.Is(err, kube.ErrNoNode) {
		return fmt.Errorf("looking for Node %s: %w; if that name is wrong, set ipam.nodeName", wanted, err)
	}
	return err
}

// An otherNodeError is what a kubelet's credential gets for any Node but its own.
// It does not ask for the permission, with which two machines would share a podCIDR.
type otherNodeError struct {
	wanted  nodeName
	kubelet string
	refusal error
}

func (e *otherNodeError) Unwrap() error { return e.refusal }

func (e *otherNodeError) Error() string {
	return fmt.Sprintf("403 Forbidden for Node %s, because the credential belongs to Node %q; correct the name or the credential", e.wanted, e.kubelet)
}
