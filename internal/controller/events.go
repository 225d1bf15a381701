package controller

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"

	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/pkg/apis/ippool/v1alpha1"
)

// The reasons of Events.
const (
	reasonNoPodCIDR = "PodCIDRNotAssigned"
	reasonExhausted = "AddressesExhausted"
	reasonOverlap   = "PodCIDROverlap"
	reasonDetached  = "AddressDetached"
	reasonFreed     = "AddressFreed"
)

// repeatAfter is shorter than the hour for which Kubernetes keeps an Event.
const repeatAfter = 30 * time.Minute

var events = kube.Resource{APIVersion: "v1", Plural: "events", Namespace: metav1.NamespaceDefault}

// A warning is something that an operator should know about a Node.
type warning struct {
	node            cluster.Node
	reason, message string
}

func noPodCIDR(n cluster.Node, why error) warning {
	return warning{n, reasonNoPodCIDR, "cannot assign a podCIDR: " + why.Error()}
}

// A recorder posts warnings as Events, without repeating itself at each reconcile.
// client-go's recorder would link the OpenAPI packages into this binary, and so
// add to the agent's memory on every node.
type recorder struct {
	client *kube.Client
	log    *slog.Logger
	posted *cache.Expiring // of postings
}

type posting struct {
	object corev1.ObjectReference
	topic  string
}

func newRecorder(client *kube.Client, log *slog.Logger) *recorder {
	return &recorder{client: client, log: log, posted: cache.NewExpiring()}
}

func (r *recorder) postOnNode(ctx context.Context, w warning) error {
	node := corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: w.node.Name, UID: types.UID(w.node.UID)}
	return r.postOnce(ctx, node, w.reason, w.message, w.message)
}

// postOnce does nothing if it has posted on the same object and topic within repeatAfter.
func (r *recorder) postOnce(ctx context.Context, object corev1.ObjectReference, reason, message, topic string) error {
	key := posting{object, topic}
	if _, posted := r.posted.Get(key); posted {
		return nil
	}

	r.log.Warn(message, slog.String(strings.ToLower(object.Kind), object.Name))
	if err := r.create(ctx, object, corev1.EventTypeWarning, reason, message); err != nil {
		return err
	}
	r.posted.Set(key, nil, repeatAfter)
	return nil
}

// postOnBlock tells of a write to a block. Only one replica's succeeds, so nothing is repeated.
func (r *recorder) postOnBlock(ctx context.Context, b cluster.Block, eventType, reason, message string) error {
	r.log.Info(message, slog.String("block", b.Name))
	block := corev1.ObjectReference{APIVersion: v1alpha1.APIVersion, Kind: v1alpha1.KindIPBlock, Name: b.Name, UID: types.UID(b.UID)}
	return r.create(ctx, block, eventType, reason, message)
}

func (r *recorder) create(ctx context.Context, about corev1.ObjectReference, eventType, reason, message string) error {
	now := metav1.Now()
	err := r.client.Do(ctx, kube.Request{Verb: "create", Resource: events, Body: corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{GenerateName: "ippool-ipam-"},
		InvolvedObject: about,
		Source:         corev1.EventSource{Component: "ippool-ipam-controller"},
		Type:           eventType,
		Reason:         reason,
		Message:        message,
		Count:          1,
		FirstTimestamp: now,
		LastTimestamp:  now,
	}}, nil)
	if err != nil {
		return fmt.Errorf("posting an Event on %s %q: %w", about.Kind, about.Name, err)
	}
	return nil
}
