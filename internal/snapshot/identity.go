package snapshot

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/kube/credential"
)

var (
	// ErrOtherMachine is wrapped by the error of a machine that is not its Node.
	ErrOtherMachine = errors.New("this machine has rebooted or was cloned")
	// ErrRevoked is wrapped by the error of a node whose Node may have been deleted.
	ErrRevoked = errors.New("this node's token is refused (401)")
)

// CheckMachine fails if the Node's kubelet runs under another boot ID, as it
// does for a copy of the node's disk. Both would draw on the same podCIDR.
func (s Snapshot) CheckMachine(bootID string) error {
	if bootID == "" || s.Node.BootID == "" || s.Node.BootID == bootID {
		return nil
	}
	return fmt.Errorf("%w, as Node %q reports another boot ID; after a reboot this passes by itself; "+
		"on a clone, run \"ippoolctl install --node-name NAME\" with its own credentials", ErrOtherMachine, s.Node.Name)
}

// asRevocation recognizes the only sign that a node gets of its Node's
// deletion, if its token was bound to that Node. Other errors pass through.
func (a *API) asRevocation(err error) error {
	if !kube.HasStatus(err, http.StatusUnauthorized) {
		return err
	}
	config, configErr := a.kubeconfig()
	if configErr != nil {
		return err
	}
	token, tokenErr := credential.ParseToken(config.BearerToken)
	if tokenErr != nil || token.Node == "" || time.Now().After(token.Expires) {
		return err
	}
	if token.Pod != "" {
		return fmt.Errorf("%w, so the pod %s/%s has been deleted; check that the agent runs on this node, or run \"ippoolctl uninstall\" here",
			ErrRevoked, token.Namespace, token.Pod)
	}
	return fmt.Errorf("%w, so Node %q or the ServiceAccount %s/%s has been deleted; restore it, or run \"ippoolctl uninstall\" here",
		ErrRevoked, token.Node, token.Namespace, token.Account)
}
