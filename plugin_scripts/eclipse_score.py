"""Eclipse, through PyESAPI: print the NTCP of a plan. Changes nothing."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from plugin_scripts import actions
from plugin_scripts.eclipse_plan import on_named_plan

if __name__ == "__main__":
    actions.run(lambda: on_named_plan(actions.score, __doc__))
