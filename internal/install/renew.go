package install

import (
	"context"
	"time"

	"github.com/ippool-ipam/ippool-ipam/internal/kube/credential"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
)

// Renew replaces the kubeconfig that Install wrote if its token is due, or no
// longer accepted. It does nothing on a node that is not installed.
func (l Layout) Renew(ctx context.Context, account credential.Account, node cluster.Node, now time.Time) (Report, error) {
	unlock, err := l.lock(ctx)
	if err != nil {
		return Report{}, err
	}
	defer unlock()
	if !exists(l.record()) && !exists(l.Kubeconfig()) {
		return Report{}, nil
	}
	j := &job{}
	if _, err := j.renewKubeconfig(ctx, l, account, node, now); err != nil {
		return Report{}, err
	}
	err = j.commit()
	return j.Report, err
}

func (j *job) renewKubeconfig(ctx context.Context, l Layout, account credential.Account, node cluster.Node, now time.Time) (credential.Grant, error) {
	current, _ := credential.Read(l.Kubeconfig()) // One that is missing or damaged is simply due.
	grant, err := account.Renew(ctx, node, current.Token, now)
	if err != nil {
		return credential.Grant{}, err
	}
	if grant.Refusal != nil {
		j.notef("the plugin gets this pod's own token, which ends when the pod is deleted:\n%v", grant.Refusal)
	}
	data, err := grant.Encode()
	j.write(l.Kubeconfig(), data, privateMode)
	return grant, err
}
