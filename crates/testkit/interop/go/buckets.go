package main

import (
	"bytes"
	"math/rand/v2"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

func init() {
	scenarios["kv-revisions"] = scenario{config: withJetStream, run: kvRevisions}
	scenarios["kv-watch"] = scenario{config: withJetStream, run: kvWatch}
	scenarios["objects"] = scenario{config: withJetStream, run: objects}
}

func kvRevisions(url string) {
	js := must(jetstream.New(connect(url)))
	kv := must(js.CreateKeyValue(background, jetstream.KeyValueConfig{Bucket: "B", History: 2}))
	equal(must(kv.Create(background, "a", []byte("one"))), 1)
	_, err := kv.Create(background, "a", nil)
	fails(err, jetstream.ErrKeyExists)
	equal(must(kv.Update(background, "a", []byte("two"), 1)), 2)
	_, err = kv.Update(background, "a", nil, 1)
	fails(err, &jetstream.APIError{ErrorCode: jetstream.JSErrCodeStreamWrongLastSequence})
	equal(string(must(kv.GetRevision(background, "a", 1)).Value()), "one")

	must(kv.PutString(background, "b", "other"))
	check(kv.Delete(background, "a"))
	_, err = kv.Get(background, "a")
	fails(err, jetstream.ErrKeyNotFound)
	history := must(kv.History(background, "a"))
	equal(len(history), 2)
	equal(string(history[0].Value()), "two")
	equal(history[1].Operation(), jetstream.KeyValueDelete)
	equal(must(kv.Keys(background)), []string{"b"})
	check(kv.Purge(background, "a"))
	equal(must(kv.Status(background)).Values(), 2)
}

func kvWatch(url string) {
	js := must(jetstream.New(connect(url)))
	kv := must(js.CreateKeyValue(background, jetstream.KeyValueConfig{Bucket: "B", LimitMarkerTTL: time.Minute}))
	must(kv.PutString(background, "app.a", "old"))
	must(kv.PutString(background, "app.a", "new"))
	must(kv.PutString(background, "other", "unseen"))
	updates := must(kv.Watch(background, "app.*")).Updates()
	equal(string(await(updates).Value()), "new")
	equal(await(updates), nil)

	must(kv.Create(background, "app.lease", []byte("held"), jetstream.KeyTTL(time.Second)))
	equal(string(await(updates).Value()), "held")
	expired := await(updates)
	equal(expired.Key(), "app.lease")
	equal(expired.Operation(), jetstream.KeyValuePurge)
	equal(must(kv.Create(background, "app.lease", nil)), 6)
}

func objects(url string) {
	js := must(jetstream.New(connect(url)))
	store := must(js.CreateObjectStore(background, jetstream.ObjectStoreConfig{Bucket: "B"}))
	content := make([]byte, 3_000_000)
	must(rand.NewChaCha8([32]byte{}).Read(content))
	info := must(store.PutBytes(background, "report", content))
	must(store.AddLink(background, "latest", info))
	equal(bytes.Equal(must(store.GetBytes(background, "latest")), content), true)

	must(store.PutString(background, "report", "short"))
	equal(must(store.GetString(background, "report")), "short")
	equal(must(store.Status(background)).Size() < 10_000, true)
	check(store.Delete(background, "latest"))
	_, err := store.GetInfo(background, "latest")
	fails(err, jetstream.ErrObjectNotFound)
	equal(len(must(store.List(background))), 1)
	check(store.Seal(background))
	equal(must(store.Status(background)).Sealed(), true)
}
