// Command arc stands in for ARC's controller and listener, for one AutoscalingRunnerSet, in a pod named arc.
//
// Like ARC, it finds or makes a scale set by name when the resource has no id, starts a new listener when the
// id changes, and deletes the set that the id names when the resource is deleted.
package main

import (
	"context"
	"flag"
	"log"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/actions/scaleset"
)

const idAnnotation = "runner-scale-set-id"

var (
	namespace    = flag.String("namespace", "", "the namespace of the resource")
	name         = flag.String("name", "", "the name of the resource")
	scope        = flag.String("url", "", "the organization's address")
	installation = flag.Int64("installation", 0, "the id of the App's installation")
)

type resource struct {
	Metadata struct {
		Annotations       map[string]string
		DeletionTimestamp string
	}
	Spec struct {
		RunnerScaleSetName   string
		RunnerScaleSetLabels []string
		MinRunners           int
		MaxRunners           int
		Template             struct {
			Spec struct{ Containers []struct{ Image string } }
		}
	}
}

type controller struct {
	client       *scaleset.Client
	listensTo    int
	stopListener func()
}

func main() {
	flag.Parse()
	app := scaleset.GitHubAppAuth{ClientID: os.Getenv("APP_ID"), InstallationID: *installation, PrivateKey: os.Getenv("APP_KEY")}
	client, err := scaleset.NewClientWithGitHubApp(scaleset.ClientWithGitHubAppConfig{GitHubConfigURL: *scope, GitHubAppAuth: app})
	if err != nil {
		log.Fatal(err)
	}
	c := controller{client: client, stopListener: func() {}}
	for ; ; time.Sleep(500 * time.Millisecond) {
		if err := c.reconcile(context.Background()); err != nil {
			log.Print(err)
		}
	}
}

func (c *controller) reconcile(ctx context.Context) error {
	path := arcPath("autoscalingrunnersets/" + *name)
	var set resource
	if err := call(http.MethodGet, path, nil, &set); err != nil {
		return err
	}
	id, _ := strconv.Atoi(set.Metadata.Annotations[idAnnotation])
	switch {
	case set.Metadata.DeletionTimestamp != "":
		c.stopListener()
		if id != 0 {
			if err := c.client.DeleteRunnerScaleSet(ctx, id); err != nil {
				return err
			}
		}
		return call(http.MethodPatch, path, object{"metadata": object{"finalizers": nil}}, nil)
	case id == 0:
		found, err := c.findOrCreate(ctx, set)
		if err != nil {
			return err
		}
		return call(http.MethodPatch, path, object{"metadata": object{"annotations": object{idAnnotation: strconv.Itoa(found.ID)}}}, nil)
	case id != c.listensTo:
		c.stopListener()
		c.listensTo, c.stopListener = id, startListener(c.client, id, set)
	}
	return nil
}

func (c *controller) findOrCreate(ctx context.Context, set resource) (*scaleset.RunnerScaleSet, error) {
	wanted := set.Spec.RunnerScaleSetName
	if wanted == "" {
		wanted = *name
	}
	if found, err := c.client.GetRunnerScaleSet(ctx, 1, wanted); found != nil || err != nil {
		return found, err
	}
	var labels []scaleset.Label
	for _, label := range append([]string{wanted}, set.Spec.RunnerScaleSetLabels...) {
		labels = append(labels, scaleset.Label{Type: "System", Name: label})
	}
	settings := scaleset.RunnerSetting{DisableUpdate: true}
	return c.client.CreateRunnerScaleSet(ctx, &scaleset.RunnerScaleSet{Name: wanted, RunnerGroupID: 1, Labels: labels, RunnerSetting: settings})
}
