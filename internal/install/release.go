package install

import (
	"encoding/json"
	"errors"
	"os"

	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
)

// terminationLog is where a kubelet looks for a container's termination message.
const terminationLog = "/dev/termination-log"

// ReportRelease tells the cluster which release has been installed, if the
// program runs in a pod.
func ReportRelease() error {
	file, err := os.OpenFile(terminationLog, os.O_WRONLY|os.O_TRUNC, 0)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(file).Encode(cluster.ThisRelease()), file.Close())
}
