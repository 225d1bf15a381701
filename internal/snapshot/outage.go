package snapshot

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"

	"github.com/ippool-ipam/ippool-ipam/internal/kube"
)

// Gist gives the cause of a [Snapshot.Outage] in a few words, for an error that
// is mainly about something else.
func Gist(outage error) string {
	if recorded, ok := errors.AsType[*RefreshError](outage); ok && recorded.Gist != "" {
		return recorded.Gist
	}
	if status, ok := errors.AsType[*kube.StatusError](outage); ok {
		return fmt.Sprint(status.Code, " ", http.StatusText(status.Code))
	}
	switch network, ok := errors.AsType[*net.OpError](outage); {
	case errors.Is(outage, ErrRevoked):
		return "401 Unauthorized"
	case errors.Is(outage, context.DeadlineExceeded):
		return "no answer from the server"
	case ok:
		return network.Err.Error()
	}
	return "the last refresh failed"
}

// isRefusal reports whether the API server has turned down the node's credential.
func isRefusal(err error) bool {
	return errors.Is(err, ErrRevoked) || kube.HasStatus(err, http.StatusForbidden)
}
