package plugin

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/lease"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/plan"
	"github.com/ippool-ipam/ippool-ipam/internal/snapshot"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// primaryInterface is what every runtime calls a pod's first. The annotations
// are not meant for the further ones that Multus adds.
const primaryInterface = "eth0"

func (a *addition) namesPod() bool { return a.pod.Namespace != "" && a.pod.Name != "" }

func (a *addition) podSource(s snapshot.Snapshot) snapshot.PodSource {
	if a.metadata == nil {
		a.metadata = a.source.PodSource(s, a.pod)
	}
	return a.metadata
}

// lacksAnnotations reports whether the Pod may make a request that the runtime has not passed on.
func (a *addition) lacksAnnotations() bool {
	return !a.askedForAnnotations && a.request.Origin == "" && a.args.IfName == primaryInterface && a.namesPod() && a.conf.LacksAnnotations()
}

// readAnnotations takes the request from the Pod if the runtime has passed no
// annotations. A Pod that cannot be read has none: few pods make a request, and
// the others must start in an outage.
func (a *addition) readAnnotations(ctx context.Context, s snapshot.Snapshot) (err error) {
	if !a.lacksAnnotations() || !slices.Contains(a.conf.RequestNamespaces, a.pod.Namespace) {
		return nil
	}
	a.askedForAnnotations = true
	annotations, err := a.podSource(s).Annotations(ctx)
	if err != nil {
		a.log.Warn("cannot read the Pod, so any annotation that requests an address is ignored",
			slog.String("podNamespace", a.pod.Namespace), slog.String("podName", a.pod.Name), slog.String("error", err.Error()))
		return nil
	}
	a.request, err = a.conf.AnnotationRequest(netconf.Args{Pod: a.pod}, annotations)
	return err
}

// commitIfSure is commit for a plan that may have been cut short for want of labels.
func (a *addition) commitIfSure(ctx context.Context, try *attempt) error {
	if doubt := try.plan.Doubt; doubt != nil && doubt.Sure == 0 {
		try.lacks.labels = true
		return nil
	}
	err := a.commit(ctx, try)
	if _, ok := claimable(err); !ok && try.plan.Doubt != nil && (is[*plan.ShortageError](err) || is[*plan.RequestError](err)) {
		try.lacks.labels = true
		return nil
	}
	return err
}

// readLabels learns the labels that a doubt is about.
func (a *addition) readLabels(ctx context.Context, s snapshot.Snapshot, doubt selector.Doubt) error {
	source := a.podSource(s)
	read, into, object := source.Pod, &a.workload.PodLabels, fmt.Sprintf("Pod %q", a.pod.Namespace+"/"+a.pod.Name)
	if doubt.Namespace {
		read, into, object = source.Namespace, &a.workload.NamespaceLabels, fmt.Sprintf("Namespace %q", a.pod.Namespace)
	}
	metadata, err := read(ctx)
	if err != nil {
		return fmt.Errorf("%w of %s, which pool %q needs: %w", snapshot.ErrNoLabels, object, doubt.Pool, err)
	}
	*into = selector.LabelsOf(metadata.Labels)
	return nil
}

func (a *addition) rememberLabels(ctx context.Context, granted bool) {
	if a.metadata == nil {
		return
	}
	err := a.metadata.Remember(granted, func() (holders []alloc.Pod, err error) {
		err = a.leases.View(ctx, func(tx *lease.Tx) error {
			for _, l := range tx.Leases() {
				holders = append(holders, l.Pod)
			}
			return nil
		})
		return holders, err
	})
	if err != nil {
		a.log.Warn("cannot keep the pod's labels for an outage", slog.String("error", err.Error()))
	}
}
