"""A frequent job from Python: python -m jobs.reindex CONFIG.toml"""

import json
import logging
import sys

import mtl


def main(config: str) -> int:
    logging.basicConfig(level=logging.WARNING)
    try:
        print(json.dumps(mtl.run(config, refresh=True)))
    except mtl.MtlError as error:
        print(error, file=sys.stderr)
        return error.exit_status
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
