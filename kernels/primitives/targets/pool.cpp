// The host's threads. The caller of a launch works on its tasks at once, and idle threads join in.
//
// A launch that outlasts its caller's time slice goes on without it, so that Python can take a Ctrl-C
// before it resumes. Threads spin briefly before they sleep, because launches come in quick runs.
#include <pthread.h>
#include <stdlib.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "primitives/targets/host.h"

namespace {
constexpr i64 SPIN_NANOSECONDS = 200'000;
enum Outcome { DONE, PAUSED, NO_MEMORY };
using Entry = const char* (*)(const Launch*, const u64*);

struct Job {
  Entry entry = nullptr;  // null while there is none
  Launch launch;
  std::vector<u64> arguments;
  alignas(64) i64 next_task = 0;
  alignas(64) i64 places = 0;  // for more helpers
  std::atomic<int> helpers{0};

  bool has_tasks() const { return atomic_load(launch.next_task) < launch.n_tasks; }

  // Returns false if there is no memory for the scratch.
  bool work(i64 deadline) const {
    char* memory = (char*)malloc(launch.scratch_bytes + launch.spilled_bytes + SCRATCH_ALIGNMENT);
    if (!memory) return false;
    Launch own = launch;
    own.scratch = memory + (-u64(memory) & (SCRATCH_ALIGNMENT - 1));
    own.deadline = deadline;
    entry(&own, arguments.data());
    free(memory);
    return true;
  }
};

template <class Ready> bool spin_until(Ready ready) {
  for (const i64 end = nanoseconds() + SPIN_NANOSECONDS; !ready(); std::this_thread::yield())
    if (nanoseconds() > end) return false;
  return true;
}

class Pool {
 public:
  void post(Job& job) {
    const std::lock_guard lock(mutex);
    jobs.push_back(&job);
    wanted += job.places;
    try {
      for (; threads < job.places; ++threads) std::thread(&Pool::serve, this).detach();
    } catch (const std::system_error&) {  // the caller manages with the threads that there are
    }
    posted.notify_one();
  }

  // Returns once no helper is at work on the job.
  void withdraw(Job& job) {
    std::unique_lock lock(mutex);
    jobs.erase(std::remove(jobs.begin(), jobs.end(), &job), jobs.end());
    wanted -= std::exchange(job.places, 0);
    if (!job.helpers) return;
    lock.unlock();
    const auto alone = [&] { return job.helpers == 0; };
    if (spin_until(alone)) return;
    lock.lock();
    left.wait(lock, alone);
  }

 private:
  std::mutex mutex;
  std::condition_variable posted, left;
  std::vector<Job*> jobs;
  std::atomic<i64> wanted{0};  // the sum of the jobs' places
  i64 threads = 0;

  Job* join() {
    const auto is_wanted = [&] { return wanted > 0; };
    const bool seen = spin_until(is_wanted);
    std::unique_lock lock(mutex);
    if (!seen) posted.wait(lock, is_wanted);
    for (Job* job : jobs) {
      if (!job->places) continue;
      --job->places, --wanted, ++job->helpers;
      for (int woken = 0; woken < 2 && wanted > 0; ++woken) posted.notify_one();
      return job;
    }
    return nullptr;
  }

  void serve() {
    for (;;) {
      Job* job = join();
      if (!job) continue;
      if (job->has_tasks()) job->work(0);
      const std::lock_guard lock(mutex);
      if (--job->helpers == 0) left.notify_all();
    }
  }
};

// Never destroyed, since its threads outlive `main`. A forked child has none of them, and starts anew.
Pool* pool = new Pool;
[[maybe_unused]] const int on_fork = pthread_atfork(nullptr, nullptr, [] { pool = new Pool; });
thread_local Job own_job;
}  // namespace

// Ends this thread's launch, if it has one, after the tasks that have begun.
EXPORTED void abandon_launch() {
  if (!own_job.entry) return;
  atomic_max(own_job.launch.next_task, own_job.launch.n_tasks);
  pool->withdraw(own_job);
  own_job.entry = nullptr;
}

// Works on this thread's launch for about `slice` nanoseconds, or with 0 to its end.
EXPORTED int resume_launch(i64 slice) {
  const bool had_memory = !own_job.entry || own_job.work(slice ? nanoseconds() + slice : 0);
  if (had_memory && own_job.entry && own_job.has_tasks()) return PAUSED;
  abandon_launch();
  return had_memory ? DONE : NO_MEMORY;
}

EXPORTED int start_launch(Entry entry, const Launch* launch, const u64* arguments, i64 n_arguments, i64 helpers,
                          i64 slice) {
  resume_launch(0);  // a signal handler may launch while another launch is paused
  own_job.entry = entry;
  own_job.launch = *launch;
  own_job.arguments.assign(arguments, arguments + n_arguments);
  own_job.places = std::min(helpers, launch->n_tasks - 1);
  own_job.launch.next_task = &(own_job.next_task = 0);
  if (own_job.places) pool->post(own_job);
  return resume_launch(slice);
}
