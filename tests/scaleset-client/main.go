// Command scaleset-client takes one job from a GitHub with GitHub's own scale set client.
//
// It makes a scale set, uses every route that Paddock uses, checks each answer, and deletes the set.
// A job that asks for the set's name must be waiting. The App's private key comes on standard input.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/url"
	"os"
	"slices"
	"time"

	"github.com/actions/scaleset"
)

var (
	scope        = flag.String("url", "", "the organization's address")
	proxy        = flag.String("proxy", "", "the proxy that every request goes to")
	app          = flag.String("app", "", "the App's id")
	installation = flag.Int64("installation", 0, "the id of the App's installation")
	name         = flag.String("name", "", "the scale set's name")
	tokenLife    = flag.Duration("token-life", 0, "how long to wait for a session's token to expire")
)

func main() {
	flag.Parse()
	ctx, cancel := context.WithTimeout(context.Background(), 90*time.Second)
	defer cancel()
	if err := run(ctx); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	client, err := connect()
	if err != nil {
		return err
	}
	set, err := makeSet(ctx, client)
	if err != nil {
		return fmt.Errorf("making the scale set: %w", err)
	}
	if err := takeJob(ctx, client, set); err != nil {
		return fmt.Errorf("taking the job: %w", err)
	}
	if err := addAndRemoveRunner(ctx, client, set); err != nil {
		return fmt.Errorf("making a runner: %w", err)
	}
	if err := client.DeleteRunnerScaleSet(ctx, set.ID); err != nil {
		return err
	}
	if left, err := client.GetRunnerScaleSet(ctx, set.RunnerGroupID, set.Name); err != nil || left != nil {
		return errors.Join(errors.New("the scale set is not gone"), err)
	}
	return nil
}

func connect() (*scaleset.Client, error) {
	key, err := io.ReadAll(os.Stdin)
	if err != nil {
		return nil, err
	}
	proxyURL, err := url.Parse(*proxy)
	if err != nil {
		return nil, err
	}
	config := scaleset.ClientWithGitHubAppConfig{
		GitHubConfigURL: *scope,
		GitHubAppAuth:   scaleset.GitHubAppAuth{ClientID: *app, InstallationID: *installation, PrivateKey: string(key)},
	}
	return scaleset.NewClientWithGitHubApp(config, scaleset.WithProxy(http.ProxyURL(proxyURL)))
}

// makeSet makes the set in the default group, moves it to another, and finds it there by name and by id.
func makeSet(ctx context.Context, client *scaleset.Client) (*scaleset.RunnerScaleSet, error) {
	settings := scaleset.RunnerSetting{DisableUpdate: true}
	made, err := client.CreateRunnerScaleSet(ctx, &scaleset.RunnerScaleSet{Name: *name, RunnerGroupID: 1, RunnerSetting: settings})
	if err != nil {
		return nil, err
	}
	group, err := client.GetRunnerGroupByName(ctx, "team-a")
	if err != nil {
		return nil, err
	}
	moved := &scaleset.RunnerScaleSet{Name: *name, RunnerGroupID: group.ID, RunnerSetting: settings}
	if _, err := client.UpdateRunnerScaleSet(ctx, made.ID, moved); err != nil {
		return nil, err
	}
	named, err := client.GetRunnerScaleSet(ctx, group.ID, *name)
	if err != nil || named == nil || named.ID != made.ID {
		return nil, errors.Join(errors.New("it is not found by name in its new group"), err)
	}
	set, err := client.GetRunnerScaleSetByID(ctx, made.ID)
	if err != nil {
		return nil, err
	}
	if set.RunnerGroupID != group.ID || !slices.Equal(set.Labels, []scaleset.Label{{Type: "System", Name: *name}}) {
		return nil, fmt.Errorf("it is not as asked: %+v", set)
	}
	return set, nil
}

// takeJob listens until the job is assigned, and prints how it came.
func takeJob(ctx context.Context, client *scaleset.Client, set *scaleset.RunnerScaleSet) error {
	session, err := client.MessageSessionClient(ctx, set.ID, "scaleset-client")
	if err != nil {
		return err
	}
	firstToken := session.Session().MessageQueueAccessToken
	time.Sleep(*tokenLife)
	for last, assigned := 0, false; !assigned; {
		message, err := session.GetMessage(ctx, last, 1)
		if err != nil || message == nil {
			return errors.Join(errors.New("no message came"), err)
		}
		for _, job := range message.JobAvailableMessages {
			wanted := []int64{job.RunnerRequestID}
			if won, err := session.AcquireJobs(ctx, wanted); err != nil || !slices.Equal(won, wanted) {
				return errors.Join(errors.New("it was not acquired"), err)
			}
			fmt.Println("acquired")
		}
		for _, job := range message.JobAssignedMessages {
			if !slices.Contains(job.RequestLabels, *name) || job.QueueTime.IsZero() || job.JobID == "" {
				return fmt.Errorf("the assignment is not whole: %+v", job)
			}
			if message.Statistics == nil || message.Statistics.TotalAssignedJobs != 1 {
				return fmt.Errorf("the statistics do not count it: %+v", message.Statistics)
			}
			fmt.Println("assigned request", job.RunnerRequestID)
			assigned = true
		}
		if err := session.DeleteMessage(ctx, message.MessageID); err != nil {
			return err
		}
		last = message.MessageID
	}
	if session.Session().MessageQueueAccessToken == firstToken {
		return errors.New("the session was never refreshed")
	}
	return session.Close(ctx)
}

func addAndRemoveRunner(ctx context.Context, client *scaleset.Client, set *scaleset.RunnerScaleSet) error {
	wanted := &scaleset.RunnerScaleSetJitRunnerSetting{Name: *name + "-runner", WorkFolder: "_work"}
	config, err := client.GenerateJitRunnerConfig(ctx, wanted, set.ID)
	if err != nil {
		return err
	}
	if err := validateKey(config.EncodedJITConfig); err != nil {
		return fmt.Errorf("its key: %w", err)
	}
	runner, err := client.GetRunnerByName(ctx, wanted.Name)
	if err != nil || runner == nil || runner.RunnerScaleSetID != set.ID {
		return errors.Join(errors.New("it is not found in the set"), err)
	}
	if err := client.RemoveRunner(ctx, int64(runner.ID)); err != nil {
		return err
	}
	if left, err := client.GetRunnerByName(ctx, wanted.Name); err != nil || left != nil {
		return errors.Join(errors.New("it is not gone"), err)
	}
	return nil
}
