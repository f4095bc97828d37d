// Helpers for the jobs of the cache's scenarios and benchmark, which add their own lines below.
import * as cache from '@actions/cache'
import crypto from 'node:crypto'
import fs from 'node:fs'

const digest = async (file) => {
  const hash = crypto.createHash('sha1')
  for await (const chunk of fs.createReadStream(file)) hash.update(chunk)
  return hash.digest('hex')
}

const write = (file, mebibytes) => {
  fs.writeFileSync(file, '')
  for (let count = 0; count < mebibytes; count++) fs.appendFileSync(file, crypto.randomBytes(1 << 20))
}

// A job prints "saved KEY DIGEST", "refused KEY", "restored KEY DIGEST" or "missed KEY".
const save = async (key, mebibytes = 1, file = 'data') => {
  write(file, mebibytes)
  const id = await cache.saveCache([file], key)
  console.log(id === -1 ? `refused ${key}` : `saved ${key} ${await digest(file)}`)
}

const restore = async (key, others = [], file = 'data') => {
  fs.rmSync(file, {force: true})
  const found = await cache.restoreCache([file], key, others)
  console.log(found ? `restored ${found} ${await digest(file)}` : `missed ${key}`)
}

const call = (method, body) =>
  fetch(new URL(`/twirp/github.actions.results.api.v1.${method}`, process.env.ACTIONS_RESULTS_URL), {
    method: 'POST',
    headers: {authorization: `Bearer ${process.env.ACTIONS_RUNTIME_TOKEN}`, 'content-type': 'application/json'},
    body: JSON.stringify(body),
  })

const look = async (key, others = [], file = 'data') => {
  const version = crypto.createHash('sha256').update(`${file}|zstd-without-long|1.0`).digest('hex')
  return (await call('CacheService/GetCacheEntryDownloadURL', {key, restore_keys: others, version})).json()
}

// Like BuildKit, and unlike GitHub's client, this waits for as long as it takes.
const download = async (key) => {
  const hash = crypto.createHash('sha1')
  for await (const chunk of (await fetch((await look(key)).signed_download_url)).body) hash.update(chunk)
  console.log(`downloaded ${hash.digest('hex')}`)
}
