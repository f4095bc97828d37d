// The benchmark's jobs. They have the helpers of the scenarios too, and print each time in milliseconds.
import assert from 'node:assert'
import {execSync} from 'node:child_process'
import {once} from 'node:events'
import http from 'node:http'
import {pipeline} from 'node:stream/promises'

const timed = async (word, work) => {
  const began = performance.now()
  await work()
  console.log(`${word} ${performance.now() - began}`)
}

const get = async (file) => {
  const [response] = await once(http.get((await look('large')).signed_download_url), 'response')
  assert.equal(response.statusCode, 200)
  await pipeline(response, fs.createWriteStream(file))
}

const compare = async (nginx) => {
  await save('large', 1024)
  const [store, expected] = [process.env.ACTIONS_RESULTS_URL, await digest('data')]
  await get('archive')
  const put = http.request(`${nginx}large`, {method: 'PUT'})
  const [[stored]] = await Promise.all([once(put, 'response'), pipeline(fs.createReadStream('archive'), put)])
  assert.equal(stored.resume().statusCode, 201)
  for (let round = 0; round < 5; round++) {
    for (const [name, url] of [['store', store], ['nginx', nginx]]) {
      process.env.ACTIONS_RESULTS_URL = url
      execSync('rm -f data archive')
      await timed(`${name}-download`, () => get('archive'))
      execSync('rm archive')
      await timed(`${name}-restore`, async () => assert.equal(await cache.restoreCache(['data'], 'large'), 'large'))
      if (round === 0) assert.equal(await digest('data'), expected)
    }
  }
}

// Twenty downloads go on for as long as five saves take.
const crowd = async () => {
  const names = ['a', 'b', 'c', 'd', 'e']
  names.forEach(name => write(name, 300))
  let saving = true
  const saves = Promise.all(names.map(name => cache.saveCache([name], name))).finally(() => saving = false)
  await Promise.all(Array.from({length: 20}, async () => { while (saving) await get('/dev/null') }))
  assert((await saves).every(id => id > 0))
}

const lookups = async () => {
  const kinds = {
    exact: number => [`npm-${number}-${String(number + 500000).padStart(64, '0')}`, []],
    common: () => ['npm-new', ['npm-']],
    rare: number => [`npm-${number}-new`, [`npm-${number}-`]],
    absent: number => [`pip-${number}-new`, [`pip-${number}-`, 'pip-']],
  }
  // The first calls fetch the grant, and compile this script.
  for (let count = 0; count < 50; count++) await look('large')
  for (let number = 0; number < 1000; number += 2) {
    for (const [kind, keys] of Object.entries(kinds)) {
      await timed(kind, async () => assert.equal((await look(...keys(number))).ok, kind !== 'absent'))
    }
  }
}
